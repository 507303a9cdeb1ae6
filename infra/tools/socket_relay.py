"""Forwards each connection to LISTEN_ADDRESS to TARGET_ADDRESS. An address is HOST:PORT or a Unix socket's path.

It prints the address that it has bound. It needs only the standard library, because it also runs in a container.
"""

import asyncio
import contextlib
import socket
import sys


async def copy_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def open_connection(address: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if address.startswith("/"):
        return await asyncio.open_unix_connection(address)
    host, _, port = address.rpartition(":")
    return await asyncio.open_connection(host, int(port))


async def run_relay(listen_address: str, target_address: str) -> None:
    async def forward_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        target_reader, target_writer = await open_connection(target_address)
        await asyncio.gather(copy_stream(reader, target_writer), copy_stream(target_reader, writer))

    if listen_address.startswith("/"):
        server = await asyncio.start_unix_server(forward_connection, listen_address)
        print(listen_address, flush=True)
    else:
        host, _, port = listen_address.rpartition(":")
        server = await asyncio.start_server(forward_connection, host, int(port), family=socket.AF_INET)
        print("{}:{}".format(*server.sockets[0].getsockname()), flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(run_relay(*sys.argv[1:]))
