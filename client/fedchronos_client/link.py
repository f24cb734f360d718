"""The one way from the SuperNode, which runs the server's code, to the worker, which holds the prices.

A call and its answer are one JSON record each, on a unix socket. Neither end imports torch for it.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import ConfigDict, Field

from fedchronos_common.protocol import RUN_NAME, Refusal, Reply, Terms
from fedchronos_common.records import Record

LARGEST_CALL = 32 * 2**20
Kind = Literal["train", "evaluate", "rehearse", "deliver", "publish"]


class _Binary(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Call(_Binary):
    kind: Kind
    terms: Terms
    adapter: bytes  # little-endian float32
    run_name: Annotated[str, Field(pattern=f"^({RUN_NAME})?$")] = ""  # as the operator calls it


class Answer(_Binary):
    """Numbers and fixed codes. There is no place in it for words."""

    refusal: Refusal | None = None
    array: bytes | None = None
    dtype: Literal["<u8", "<f4"] = "<f4"
    examples: int | None = None
    loss: float | None = None

    @classmethod
    def of(cls, answer: Reply | Refusal) -> "Answer":
        if isinstance(answer, Refusal):
            return cls(refusal=answer)
        packed = {} if answer.array is None else {"array": answer.array.tobytes(), "dtype": answer.array.dtype.str}
        return cls.checked(examples=answer.examples, loss=answer.loss, **packed)

    def unpacked(self) -> Reply | Refusal:
        array = None if self.array is None else np.frombuffer(self.array, self.dtype)
        return self.refusal or Reply(array, self.examples, self.loss)


@contextmanager
def short_address(path: Path) -> Iterator[str]:
    """Name a socket through its open folder, because a socket's address may not pass 107 bytes."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def is_listening(path: Path) -> bool:
    try:
        with socket.socket(socket.AF_UNIX) as connection, short_address(path) as address:
            connection.settimeout(5)
            connection.connect(address)
    except OSError:
        return False
    return True


def ask(path: Path, call: bytes, timeout: float) -> Answer:
    with socket.socket(socket.AF_UNIX) as connection, short_address(path) as address:
        connection.settimeout(timeout)
        connection.connect(address)
        connection.sendall(call)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as answer:
            return Answer.model_validate_json(answer.read())
