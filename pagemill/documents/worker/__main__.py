"""A child of the pool: answers calls until its parent goes."""

import os
import pickle
import socket
import sys

from pagemill.documents.protocol import LENGTH, Answer, Progress, encode
from pagemill.errors import InputError, PagemillError


def main() -> None:
    from pagemill.documents.worker import operations

    os.nice(int(sys.argv[2]))
    channel = socket.socket(fileno=int(sys.argv[1]))
    reader = channel.makefile("rb")
    operations.PASSWORDS[:] = pickle.loads(reader.read(LENGTH.unpack(reader.read(8))[0]))
    while head := reader.read(LENGTH.size):
        call = pickle.loads(reader.read(LENGTH.unpack(head)[0]))
        channel.sendall(encode(Progress(True)))
        try:
            value = getattr(operations, call.operation)(call.path, *call.arguments)
        except PagemillError as error:
            value = error
        except Exception as error:
            value = InputError("damaged", f"The file is damaged ({type(error).__name__}).")
        channel.sendall(encode(Answer(value, False)))


main()
