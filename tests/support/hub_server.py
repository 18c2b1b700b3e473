"""A mock Hugging Face server on a loopback port, for tests of the real client."""

import base64
import hashlib
import json
import re
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants


class HubRequestHandler(BaseHTTPRequestHandler):
    def send_reply(self, body=b"", status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def create_repo(self, body):
        request = json.loads(body)
        repo = f"{request['organization']}/{request['name']}"
        if self.server.create_status:
            return self.send_reply({"error": "Refused"}, self.server.create_status)
        if repo in self.server.private:
            return self.send_reply({"error": "You already created this model repo"}, 409)
        self.server.private[repo] = request.get("private") or request.get("visibility") == "private"
        return self.send_reply({"url": f"{self.server.url}/{repo}"})

    def describe_repo(self, _, repo):
        if repo not in self.server.private:
            return self.send_reply(status=404, X_Error_Code="RepoNotFound")
        return self.send_reply({"id": repo, "private": self.server.private[repo]})

    def handle_preupload(self, body):
        modes = {
            file["path"]: "lfs" if file["path"].endswith(".safetensors") else "regular"
            for file in json.loads(body)["files"]
        }
        files = [{"path": path, "shouldIgnore": False, "uploadMode": mode} for path, mode in modes.items()]
        self.send_reply({"files": files})

    def handle_lfs_batch(self, body):
        objects = [
            lfs_object | {"actions": {"upload": {"href": f"{self.server.url}/store/{lfs_object['oid']}"}}}
            for lfs_object in json.loads(body)["objects"]
        ]
        self.send_reply({"objects": objects})

    def store_lfs_object(self, body, oid):
        self.server.lfs_objects[oid] = body
        self.send_reply()

    def create_commit(self, body, repo):
        files = dict(self.server.revisions.get((repo, self.server.heads.get(repo)), {}))
        for line in map(json.loads, body.splitlines()):
            file = line["value"]
            if line["key"] == "file":
                files[file["path"]] = base64.b64decode(file["content"])
            elif line["key"] == "lfsFile":
                files[file["path"]] = self.server.lfs_objects[file["oid"]]
        commit = self.server.add_commit(repo, files)
        self.send_reply({"commitUrl": f"{self.server.url}/{repo}/commit/{commit}", "commitOid": commit})

    def resolve_file(self, _, repo, revision, path):
        if repo not in self.server.heads:
            return self.send_reply(status=404, X_Error_Code="RepoNotFound")
        if self.server.gated_status:
            return self.send_reply(status=self.server.gated_status, X_Error_Code="GatedRepo")
        commit = self.server.heads[repo] if revision == "main" else revision
        if (files := self.server.revisions.get((repo, commit))) is None:
            return self.send_reply(status=404, X_Error_Code="RevisionNotFound")
        if path not in files:
            return self.send_reply(status=404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        data = files[path]
        sent = self.server.transform_response(path, data)
        etag = f'"{hashlib.sha256(data).hexdigest()}"'
        return self.send_reply(sent, X_Repo_Commit=commit, ETag=etag, Content_Length=len(data))

    def dispatch_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        self.server.received += f"{self.path}{self.headers}".encode() + body
        if self.server.offline:
            return None
        if self.server.error_status:
            return self.send_reply({"error": "Refused"}, self.server.error_status)
        repo = r"([^/]+/[^/]+)"
        for pattern, action in {
            "/api/repos/create": self.create_repo,
            "/api/validate-yaml": lambda _: self.send_reply({}),
            "/api/models/.*/preupload/main": self.handle_preupload,
            f"/api/models/{repo}/commit/main": self.create_commit,
            f"/api/models/{repo}": self.describe_repo,
            "/.*/info/lfs/objects/batch": self.handle_lfs_batch,
            r"/store/(\w+)": self.store_lfs_object,
            f"/{repo}/resolve/([^/]+)/(.+)": self.resolve_file,
        }.items():
            if match := re.fullmatch(pattern, self.path):
                return action(body, *match.groups())
        return self.send_reply(status=404)

    do_GET = do_HEAD = do_POST = do_PUT = dispatch_request

    def log_message(self, *arguments):
        pass


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private, self.heads, self.revisions, self.lfs_objects = {}, {}, {}, {}
        self.requests, self.received = [], b""
        self.create_status = self.gated_status = None
        self.offline, self.error_status, self.transform_response = False, None, lambda path, data: data

    def add_commit(self, repo, files):
        commit = self.heads[repo] = hashlib.sha1(str(len(self.revisions)).encode()).hexdigest()
        self.revisions[repo, commit] = files
        return commit

    def get_files(self, repo):
        return self.revisions[repo, self.heads[repo]]


@contextmanager
def serve_hub(cache):
    """Yield the server. The client has an empty cache and no token, and cannot connect to other hosts."""
    with MockHub() as hub, pytest.MonkeyPatch.context() as patch:
        # The client reads environment variables at import time, so patch its constants.
        for name, value in {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_OFFLINE": False,
        }.items():
            patch.setattr(constants, name, value)
        getaddrinfo = socket.getaddrinfo

        def resolve_mock_server_only(host, port, *arguments, **options):
            if (host, port) != hub.server_address:
                pytest.fail(f"unexpected connection to {host}:{port}")
            return getaddrinfo(host, port, *arguments, **options)

        patch.setattr(socket, "getaddrinfo", resolve_mock_server_only)
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setattr(time, "sleep", lambda seconds: None)  # skip the client's retry backoff
        huggingface_hub.close_session()
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
            huggingface_hub.close_session()
