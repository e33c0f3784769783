"""A stand-in for the Hugging Face hub on loopback. The installed client talks to it, and lays out the cache itself."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from huggingface_hub import constants, file_download

MAIN = "f" * 40  # the commit that the main branch has moved to
LARGE = 1000  # bytes, from which a file is in LFS or Xet


def xet_hash(content):
    """Any hash but the SHA-256 will do."""
    return hashlib.blake2s(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append(self.path)
        if hub.error:
            status, message = hub.error
            self.send_response(status)
            self.send_header("X-Error-Message", message)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return None
        match = re.search(r"/resolve/(\w+)/(.*)", self.path)
        if not match or match[2] not in hub.files:
            self.send_error(404)
            return None
        revision, name = match.groups()
        content = hub.files[name]
        self.send_response(200)
        self.send_header("X-Repo-Commit", MAIN if revision == "main" else revision)
        self.send_header("Content-Length", str(len(content)))
        if len(content) < LARGE:
            self.send_header("ETag", hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest())
        else:
            self.send_header("X-Linked-Etag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Xet-Hash", xet_hash(content))
            self.send_header("X-Xet-Refresh-Route", f"{hub.url}/token")
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        if content:
            self.wfile.write(self.server.in_transit(content))

    def log_message(self, *arguments):
        pass


class Hub(ThreadingHTTPServer):
    """Serves `files`, by their names, in every repository and at every revision."""

    def __init__(self, cache, xet, monkeypatch):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.cache, self.files, self.requests = cache, {}, []
        self.error = None  # the status and message of every response
        self.in_transit = lambda content: content
        settings = {
            "ENDPOINT": self.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": self.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": constants.DEFAULT_ETAG_TIMEOUT,  # whatever the environment sets
            "HF_HUB_DISABLE_XET": not xet,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(file_download, "xet_get", self._xet_get)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def _xet_get(self, incomplete_path, xet_file_data, **_):
        """In place of Xet's own protocol, which is all of the client that is replaced."""
        (content,) = {content for content in self.files.values() if xet_hash(content) == xet_file_data.file_hash}
        incomplete_path.write_bytes(self.in_transit(content))

    def stop(self):
        self.shutdown()
        self.server_close()
