"""Starts the commands. It is outside the packages so as to answer Ctrl-C while they load."""

import importlib
import os
import signal


def bmt_gym() -> None:
    _start("bmt_gym.cli")


def bmt_train() -> None:
    _start("bmt_agents.learned.cli")


def _start(module: str) -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # there is nothing to tidy up yet
    importlib.import_module(module).main()
