"""Jobs' output. `files` names and trims the files, and `server` answers `rota logs` from them."""
