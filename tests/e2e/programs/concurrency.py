"""Runs in a sandbox. Uses each of Python's ways to do several things at once, and prints the results."""

import asyncio
import http.server
import multiprocessing
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.shared_memory import ShareableList


async def sleep_and_spawn():
    # A long sleep, as only then must the loop be woken through its socket.
    await asyncio.to_thread(time.sleep, 1.5)
    child = await asyncio.create_subprocess_exec("echo", "woken", stdout=asyncio.subprocess.PIPE)
    return (await child.communicate())[0].decode().strip()


def main():
    with ThreadPoolExecutor(8) as threads:
        print("threads", sum(threads.map(abs, range(-100, 0))))
    print("asyncio", asyncio.run(sleep_and_spawn()))
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(method, sum(pool.map(abs, range(-100, 0))))

    shared = ShareableList([42])
    print("shared", ShareableList(name=shared.shm.name)[0])
    shared.shm.unlink()

    server = http.server.ThreadingHTTPServer(("localhost", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("http", urllib.request.urlopen(f"http://localhost:{server.server_port}/").status)


if __name__ == "__main__":
    main()
