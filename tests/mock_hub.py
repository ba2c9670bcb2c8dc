"""An in-process mock of the Hub's HTTP API, sufficient to push a model and load it."""

import base64
import hashlib
import json
import re

import httpx2 as httpx

TOKEN = "hf_not_a_real_token"


class MockHub:
    def __init__(self):
        self.repos = {}
        self.private = {}
        self.commits = []
        self.is_down = False

    def create_client(self):
        return httpx.Client(
            transport=httpx.MockTransport(self.handle_request), follow_redirects=True
        )

    def handle_request(self, request):
        path, body = request.url.path, request.read()
        if path == "/api/validate-yaml":
            return httpx.Response(200, json={})
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return httpx.Response(401, json={"error": "Invalid credentials"})
        if path == "/api/whoami-v2":
            return httpx.Response(200, json={"name": "me", "auth": {}})
        if path == "/api/repos/create":
            return self._create(json.loads(body), request.url)
        repo, action, remainder = re.match(
            r"(?:/api/models)?/([^/]+/[^/]+)/?(\w*)/?(.*)", path
        ).groups()
        if repo not in self.repos:
            return httpx.Response(404, headers={"x-error-code": "RepoNotFound"})
        files = self.repos[repo]
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        if action == "preupload":
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            return httpx.Response(
                200, json={"files": [f | modes for f in json.loads(body)["files"]]}
            )
        if action == "branch":
            return httpx.Response(200, json={})
        if action == "commit":
            header = json.loads(body.splitlines()[0])["value"]
            self.commits.append(header | {"revision": remainder, **request.url.params})
            return self._apply_commit(
                files, body, f"{request.url.join('/' + repo)}/commit/{commit}"
            )
        if action in ("", "revision"):
            siblings = [{"rfilename": name} for name in files]
            info = {"id": repo, "sha": commit, "private": self.private[repo]}
            return httpx.Response(200, json=info | {"siblings": siblings})
        name = remainder.partition("/")[2]
        if action == "tree" and not name:
            entries = [{"type": "file", "path": n, "size": 1, "oid": commit} for n in files]
            return httpx.Response(200, json=entries)
        if action == "resolve" and name in files:
            headers = {"x-repo-commit": commit, "etag": hashlib.sha1(files[name]).hexdigest()}
            return httpx.Response(200, headers=headers, content=files[name])
        return httpx.Response(
            404, headers={"x-error-code": "EntryNotFound", "x-repo-commit": commit}
        )

    def _create(self, body, url):
        repo = f"{body.get('organization') or 'me'}/{body['name']}"
        self.repos.setdefault(repo, {})
        self.private.setdefault(repo, body.get("private") or body.get("visibility") == "private")
        return httpx.Response(200, json={"url": str(url.join(f"/{repo}"))})

    def _apply_commit(self, files, body, url):
        if self.is_down:
            return httpx.Response(403, json={"error": "Storage limit reached"})
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del files[line["value"]["path"]]
        result = {"commitUrl": url, "commitOid": url[-40:], "pullRequestUrl": None}
        return httpx.Response(200, json=result)
