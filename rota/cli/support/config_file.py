"""Reading a configuration that a real cluster is to run under."""

from pathlib import Path

from rota.cli.support.output import print_note
from rota_events.files.config import read_config
from rota_events.model.config import Config
from rota_events.model.validation import config_warnings


def read_and_warn(file: Path) -> Config:
    config = read_config(file)
    for warning in config_warnings(config):
        print_note(warning)
    return config
