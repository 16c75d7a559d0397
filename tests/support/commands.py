"""Short forms of the commands that tests type most."""


def submit(rota, *words):
    """Run `rota submit` through the `rota` fixture, and return the id that it prints."""
    return rota("submit", *words).out.strip()
