"""An MCP server that wants OAuth, with its own authorization server. It prints its port.

A refresh token works once. The file `expire` in the working folder ends the current access token,
and the file `deny` makes the person refuse.
"""

import base64
import hashlib
import json
import secrets
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

CLIENTS = {"known-client": "http://localhost:"}
CODES: dict[str, dict[str, str]] = {}
TOKENS: dict[str, str] = {}


class Handler(BaseHTTPRequestHandler):
    def send(self, status: int, body: object = None, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"content_type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if body is not None:
            self.wfile.write(json.dumps(body).encode())

    @property
    def origin(self) -> str:
        return f"http://{self.headers['host']}"

    def challenge(self) -> None:
        metadata = f"{self.origin}/.well-known/oauth-protected-resource"
        self.send(401, www_authenticate=f'Bearer resource_metadata="{metadata}"')

    def do_GET(self) -> None:
        path, origin = urlsplit(self.path).path, self.origin
        if path.startswith("/.well-known/oauth-protected-resource"):
            about = {"resource": f"{origin}/mcp", "authorization_servers": [origin]}
            self.send(200, about)
        elif path == "/.well-known/oauth-authorization-server":
            names = ["authorization", "token", "registration"]
            endpoints = {f"{name}_endpoint": f"{origin}/{name}" for name in names}
            methods = {"code_challenge_methods_supported": ["S256"]}
            self.send(200, {"issuer": origin, **endpoints, **methods})
        elif path == "/authorization":
            self.authorize(dict(parse_qsl(urlsplit(self.path).query)))
        elif self.headers["authorization"]:
            self.send(405)
        else:
            self.challenge()

    def authorize(self, query: dict[str, str]) -> None:
        assert query["redirect_uri"].startswith(CLIENTS[query["client_id"]])
        Path("authorized").write_text(json.dumps(query))
        code = secrets.token_hex()
        CODES[code] = query
        answer = {"error": "access_denied"} if Path("deny").exists() else {"code": code}
        back = urlencode({"state": query["state"], **answer})
        self.send(302, location=f"{query['redirect_uri']}?{back}")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/registration":
            addresses = json.loads(body)["redirect_uris"]
            CLIENTS["new-client"] = addresses[0]
            self.send(201, {"client_id": "new-client", "redirect_uris": addresses})
        elif self.path == "/token":
            self.issue(dict(parse_qsl(body)))
        else:
            self.serve(json.loads(body))

    def issue(self, form: dict[str, str]) -> None:
        if form["grant_type"] == "refresh_token":
            is_good = form["refresh_token"] == TOKENS["refresh_token"]
        else:
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            proof = base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
            is_good = CODES.pop(form["code"])["code_challenge"] == proof
        if not is_good:
            return self.send(400, {"error": "invalid_grant"})
        TOKENS["access_token"] = f"access-{secrets.token_hex(6)}"
        TOKENS["refresh_token"] = f"refresh-{secrets.token_hex(6)}"
        self.send(200, {**TOKENS, "token_type": "Bearer", "expires_in": 3600})

    def serve(self, message: dict[str, Any]) -> None:
        if Path("expire").exists():
            Path("expire").unlink()
            del TOKENS["access_token"]
        token = TOKENS.get("access_token")
        if self.headers["authorization"] != f"Bearer {token}":
            return self.challenge()
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "serverInfo": {"name": "test", "version": "1"},
                "capabilities": {"tools": {}},
            },
            "tools/list": {"tools": [{"name": "who", "inputSchema": {}}]},
            "tools/call": {"content": [{"type": "text", "text": f"You are {token}"}]},
        }
        if "id" not in message:
            return self.send(202)
        result = results[message["method"]]
        self.send(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
