"""Serves products.json on loopback, three products to a page. Usage: python api.py [PORT]"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

PRODUCTS = json.loads(Path(__file__).with_name("products.json").read_text())


class Products(BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(self.path.partition("?from=")[2] or 0)
        following = f"/products?from={start + 3}" if start + 3 < len(PRODUCTS) else None
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": PRODUCTS[start : start + 3], "links": {"next": following}}).encode())


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8642), Products)
    print(f"http://127.0.0.1:{server.server_port}/products", flush=True)
    server.serve_forever()
