"""Rota: a batch scheduler that can prove what it did."""
