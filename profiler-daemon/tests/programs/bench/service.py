"""A WSGI service that is asked in a loop, without a network: routing, JSON, regular expressions and logging."""

import io
import json
import logging
import re
import sys
import urllib.parse
import wsgiref.handlers
import wsgiref.util


def search(environ):
    query = urllib.parse.parse_qs(environ["QUERY_STRING"])
    words = re.findall(r"\w+", json.load(environ["wsgi.input"])["text"])
    return {"query": query, "words": sorted(words, key=lambda word: word.lower())}


def application(environ, start_response):
    answer = json.dumps({"/search": search}[environ["PATH_INFO"]](environ))
    logging.info("%s: %d bytes", wsgiref.util.request_uri(environ), len(answer))
    start_response("200 OK", [("Content-Type", "application/json")])
    return [answer.encode()]


def ask(number):
    environ = {"PATH_INFO": "/search", "QUERY_STRING": f"page={number}&order=name"}
    wsgiref.util.setup_testing_defaults(environ)
    body = json.dumps({"text": "The quick brown Fox jumps over the lazy Dog " * 4}).encode()
    wsgiref.handlers.SimpleHandler(io.BytesIO(body), io.BytesIO(), sys.stderr, environ).run(application)


logging.basicConfig(filename="/dev/null", level=logging.INFO)
for number in range(int(sys.argv[1]) if sys.argv[1:] else 40_000):
    ask(number)
