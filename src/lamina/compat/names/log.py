"""`mindspore.log`: Python's logging, on standard error, from the level that GLOG_v names."""

import logging
import os

__all__ = ["critical", "debug", "error", "get_level", "info", "logging", "warning"]

_LEVELS = {"0": "DEBUG", "1": "INFO", "2": "WARNING", "3": "ERROR", "4": "CRITICAL"}


def get_level() -> str:
    """The lowest level shown, from "0" for debug to "4" for critical."""
    level = os.environ.get("GLOG_v", "")  # noqa: SIM112
    return level if level in _LEVELS else "2"


_handler = logging.StreamHandler()
_handler.setFormatter(logging.Formatter("[%(levelname)s] %(filename)s:%(lineno)d %(message)s"))
_logger = logging.Logger("mindspore", _LEVELS[get_level()])
_logger.addHandler(_handler)

debug, info, warning = _logger.debug, _logger.info, _logger.warning
error, critical = _logger.error, _logger.critical
