apiVersion: v2
name: rota
description: A batch scheduler that can prove what it did. It runs jobs as pods.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
