"""Checks that a placeholder is replaced at most once, and only if nothing else has ended it."""

from rota_replay.check.books import Books, PlaceholderAccount


def replaced(books: Books, name: str, by: str) -> None:
    """Check that the allocation `by` may replace this one."""
    books.met.add("`allocation.made` with `replaces`")
    placeholder = books.placeholders.get(name)
    if placeholder is None:
        live = books.allocations.get(name)
        earlier = live.made_seq if live else books.released.get(name, 0)
        what = "is no placeholder" if earlier else "the log has not introduced"
        books.report("replace-once", f"Allocation {by} replaces {name}, which {what}.", earlier)
        return
    if placeholder.replaced_seq or placeholder.ending:
        what = (
            "was already replaced" if placeholder.replaced_seq else f"ends as {placeholder.ending}"
        )
        message = f"Allocation {by} replaces placeholder {name}, which {what}."
        _report(books, message, placeholder)
    placeholder.replaced_seq = placeholder.replaced_seq or books.seq


def ending(books: Books, name: str, placeholder: PlaceholderAccount, reason: str) -> None:
    """Note the first reason for which a placeholder is stopped or released."""
    if placeholder.ending_seq:
        return
    placeholder.ending_seq = books.seq
    if reason != "replaced":
        placeholder.ending = reason
        if placeholder.replaced_seq and reason == "preempted":
            _report(books, f"Placeholder {name} is preempted after its replacement.", placeholder)


def _report(books: Books, message: str, placeholder: PlaceholderAccount) -> None:
    cited = placeholder.made_seq, placeholder.ending_seq, placeholder.replaced_seq
    books.report("replace-once", message, *cited)
