"""Terminates TLS for a loopback server. The arguments are a CA's name and the server's port.

It writes that CA to NAME.pem unless the file exists, and prints its own port.
"""

import asyncio
import contextlib
import ssl
import subprocess
import sys
from pathlib import Path

CA_NAME, UPSTREAM_PORT = sys.argv[1], int(sys.argv[2])


def create_certificate(name: str, options: str = "") -> None:
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1 -subj /CN={name}"
    subprocess.run(f"{command} -keyout {name}.key -out {name}.pem {options}".split(), check=True, capture_output=True)


async def copy_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)


async def forward_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", UPSTREAM_PORT)
    await asyncio.gather(copy_stream(reader, upstream_writer), copy_stream(upstream_reader, writer))


async def main() -> None:
    if not Path(f"{CA_NAME}.pem").exists():
        create_certificate(CA_NAME)
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    create_certificate("host", f"-CA {CA_NAME}.pem -CAkey {CA_NAME}.key {extensions}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("host.pem", "host.key")
    server = await asyncio.start_server(forward_connection, "127.0.0.1", 0, ssl=context)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
