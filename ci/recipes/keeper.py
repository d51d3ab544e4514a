"""Gives a library's sandbox the four commands that sandproof runs.

A library keeps its sandbox in one process. So `create` leaves a keeper running, and the other commands are sent to it.

    ADAPTER create NAME [SETTING...]    ADAPTER exec NAME SCRIPT    ADAPTER put NAME FROM TO    ADAPTER destroy NAME
"""

import asyncio
import json
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Sandbox:
    """`run` gives a script's status and output. `write` makes a file."""

    run: Callable[[str], Awaitable[tuple[int, str]]]
    write: Callable[[str, bytes], Awaitable[object]]


Opener = Callable[..., AbstractAsyncContextManager[Sandbox]]


def answer(writer: asyncio.StreamWriter, status: int, output: str) -> None:
    writer.write(json.dumps([status, output]).encode())
    writer.close()


async def keep(opened: AbstractAsyncContextManager[Sandbox], listener: socket.socket) -> None:
    """Answers each caller once the sandbox is open, and the last only when it is gone."""
    last: asyncio.Future[asyncio.StreamWriter] = asyncio.Future()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            match json.loads(await reader.read()):
                case ["exec", script]:
                    answer(writer, *await sandbox.run(script))
                case ["put", source, target]:
                    await sandbox.write(target, Path(source).read_bytes())
                    answer(writer, 0, "")
                case ["destroy"]:
                    last.set_result(writer)
                case _:
                    answer(writer, 0, "")
        except Exception as error:  # noqa: BLE001 - any library's error is the caller's answer
            answer(writer, 125, f"{type(error).__name__}: {error}")

    async with opened as sandbox:
        await asyncio.start_unix_server(serve, sock=listener)
        await last
    answer(last.result(), 0, "")


def start_keeper(opener: Opener, settings: list[str], folder: Path) -> None:
    folder.mkdir(mode=0o700)
    listener = socket.create_server(str(folder / "socket"), family=socket.AF_UNIX)
    log = os.open(folder / "log", os.O_RDWR | os.O_CREAT)
    if os.fork():
        listener.close()
        return
    os.setsid()
    for stream in range(3):
        os.dup2(log, stream)
    # If this fails, its traceback is in the log before the listener closes.
    asyncio.run(keep(opener(*settings), listener))
    sys.exit()


def ask(folder: Path, words: list[str]) -> tuple[int, str]:
    """A keeper that has failed leaves its reason in its log."""
    try:
        with socket.socket(socket.AF_UNIX) as keeper:
            keeper.connect(str(folder / "socket"))
            keeper.sendall(json.dumps(words).encode())
            keeper.shutdown(socket.SHUT_WR)
            status, output = json.load(keeper.makefile())
            return status, output
    except (OSError, ValueError):
        return 125, (folder / "log").read_text(errors="replace")


def main(opener: Opener) -> None:
    verb, name, *rest = sys.argv[1:]
    folder = Path(tempfile.gettempdir(), name)
    if verb == "create":
        start_keeper(opener, rest, folder)
    elif verb == "destroy" and not folder.exists():
        return
    status, output = ask(folder, [verb, *rest])
    if verb == "destroy" or verb == "create" and status != 0:
        shutil.rmtree(folder)
    print(output, end="", file=sys.stderr if verb == "create" else sys.stdout)
    sys.exit(status)
