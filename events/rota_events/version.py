"""Rota's version. The package's metadata is built from this file."""

VERSION = "0.2.0"
