"""Runs a command behind a proxy that records requests and forwards none. Prints requests and sockets as JSON."""

import json
import os
import socketserver
import subprocess
import sys
import threading
import time

import psutil

requests, listening = [], set()


class Recorder(socketserver.StreamRequestHandler):
    def handle(self):
        requests.append(self.rfile.readline().decode().strip())
        self.wfile.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")


def watch_sockets():
    while True:
        listening.update(
            connection.laddr for connection in psutil.net_connections() if connection.status == psutil.CONN_LISTEN
        )
        time.sleep(0.3)


proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder)
threading.Thread(target=proxy.serve_forever, daemon=True).start()
threading.Thread(target=watch_sockets, daemon=True).start()

# Nothing that the caller has set may do kpray's work for it.
excluded_prefixes = ("RAY_", "NO_PROXY", "HF_HUB_OFFLINE")
environment = {name: value for name, value in os.environ.items() if not name.upper().startswith(excluded_prefixes)}
environment |= dict.fromkeys(["http_proxy", "https_proxy"], f"http://127.0.0.1:{proxy.server_address[1]}")
control = "import requests; requests.get('http://127.0.0.2/control')"
subprocess.run([sys.executable, "-c", control], env=environment, check=True)
process = subprocess.run(sys.argv[1:], env=environment, capture_output=True, text=True)
output = {"exit_code": process.returncode, "stdout": process.stdout, "stderr": process.stderr}
print(json.dumps({"requests": requests, "listening": list(listening), **output}))
