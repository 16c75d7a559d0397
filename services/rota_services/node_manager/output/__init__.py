"""Jobs' output.

`files` names and trims the files, `tail` finds their last lines, and `server` answers `rota logs`.
"""
