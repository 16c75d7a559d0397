"""The three workers, and what starts them."""
