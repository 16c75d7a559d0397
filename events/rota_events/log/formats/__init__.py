"""The formats in which a log can be read.

To add one, write a subclass of `LogFormat` in a new file here, and name it in `registry.FORMATS`.

- `base`: `LogFormat`, with the `sniff` and `read` that each format supplies.
- `registry`: the list of formats, and the choice of one for a file.
- `log_input`: `LogInput`, the file or pipe that a format reads, as bytes or as lines.
- `timestamps`: times as other programs write them.
- `sqlite`, `full_export`, `json_array`, `jsonl`: Rota's own formats.
"""

from rota_events.log.formats.base import FactsOnly, LogFormat
from rota_events.log.formats.log_input import LogInput

__all__ = ["FactsOnly", "LogFormat", "LogInput"]
