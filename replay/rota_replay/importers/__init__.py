"""Reads other schedulers' logs, by translating their lines into facts.

A reader only says what a line means. The checker's rules then judge the facts, as for any log.

| Module      | Holds                                                                   |
|-------------|-------------------------------------------------------------------------|
| opening     | `open_source`, which tells each file's kind and chooses the reader      |
| foreign_log | `ForeignLog`, the format that runs a reader and counts what it skipped  |
| lines       | `Line`, looking ahead, and the joining of rotated parts                 |
| reader      | `Reader`, which each scheduler's reader extends                         |
| translator  | `Translator`, which supplies the ids, locks and tokens that logs lack   |
| amounts     | Other programs' names and units of resources                            |
| used_ids    | The ids that a log has used, kept on disk                               |
| custom      | A user's own reader, from `--reader FILE.py`                            |
| yunikorn/, arvados, slurm/ | The built-in readers                                     |
"""

from rota_replay.importers.lines import Line
from rota_replay.importers.translator import Translator

__all__ = ["Line", "Translator"]
