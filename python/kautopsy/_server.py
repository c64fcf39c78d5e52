"""The command that gives each block its verdict. src/cli/block_server.cpp is the other side."""

import os
import subprocess

from ._installation import command


class Server:
    """It ends with this process, which is why its pipes stay open."""

    def __init__(self) -> None:
        program = command()
        its_input, self.requests = os.pipe()
        self.replies, its_output = os.pipe()
        self.received = b""
        self.serial = 0
        try:
            # In a session of its own, it outlives a Ctrl-C.
            subprocess.run(
                [program, "--serve-blocks"],
                stdin=its_input,
                stdout=its_output,
                start_new_session=True,
                check=False,
            )
        finally:
            os.close(its_input)
            os.close(its_output)

    def close(self) -> None:
        os.close(self.requests)
        os.close(self.replies)

    def receive(self) -> list[str]:
        while True:
            count, *fields = self.received.split(b"\0")
            if fields and len(fields) > int(count):
                self.received = b"\0".join(fields[int(count) :])
                return [os.fsdecode(field) for field in fields[: int(count)]]
            if not (more := os.read(self.replies, 1 << 16)):
                raise OSError("the kautopsy command has ended, or is older than this package")
            self.received += more

    def ask(self, *fields: str) -> list[str]:
        """Raises ValueError if it is refused, and OSError if it fails."""
        self.serial += 1
        request = [str(self.serial), *fields]
        with open(self.requests, "wb", closefd=False) as pipe:
            pipe.write(b"".join(os.fsencode(field) + b"\0" for field in [str(len(request)), *request]))
        # An interrupted request has left its reply behind.
        while (reply := self.receive())[0] != request[0]:
            pass
        _, outcome, *answer = reply
        if outcome != "done":
            raise (ValueError if outcome == "refused" else OSError)(f"kautopsy: {answer[0]}")
        return answer
