"""Who may do what. Rota checks no secret itself: it configures NATS, which does."""
