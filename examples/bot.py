#!/usr/bin/env python3
"""A bot that buys a dip and sells the rebound, round after round.

    picket account create my-bot
    PICKET_URL=http://127.0.0.1:8080 PICKET_TOKEN=picket_... python3 bot.py SPY --buy 95 --sell 105 --stop 90

It shows the two habits that carry a bot through outages: an idempotency key on every
order, and an event stream that resumes where it broke off.
"""

import argparse
import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

# Longer than the 15 seconds between the event stream's keep-alive lines.
TIMEOUT_SECONDS = 45
OUTAGES = (OSError, http.client.HTTPException)


class Account:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/") + "/api/v1/account"
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.last_event = "0"

    def open(self, path: str, headers: dict[str, str], body: Json | None = None) -> http.client.HTTPResponse:
        """Repeats the request until it is answered, and exits if it is refused."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, self.headers | headers)
        while True:
            try:
                response: http.client.HTTPResponse = urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
                return response
            except urllib.error.HTTPError as error:
                if error.code != 429 and error.code < 500:
                    sys.exit(f"refused: {json.load(error)['detail']}")
                time.sleep(int(error.headers.get("Retry-After", 1)))
            except OUTAGES as error:
                print(f"waiting for {self.url}: {error}", file=sys.stderr)
                time.sleep(1)

    def call(self, path: str, body: Json | None = None) -> Json:
        # The key stays the same through every repeat, so an order is placed once.
        headers = {"Idempotency-Key": str(uuid.uuid4())}
        while True:
            try:
                with self.open(path, headers, body) as response:
                    answer: Json = json.loads(response.read())
                    return answer
            except OUTAGES:
                time.sleep(1)

    def changes(self) -> Iterator[Json]:
        """Yields an order each time that one changes."""
        while True:
            try:
                with self.open("/events", {"Last-Event-ID": self.last_event}) as stream:
                    event: dict[str, str] = {}
                    for line in stream:
                        name, _, value = line.decode().partition(":")
                        event[name] = value.strip()
                        if name == "\n" and "data" in event:
                            self.last_event = event["id"]
                            yield json.loads(event.pop("data"))
            except OUTAGES:
                time.sleep(1)


def trade(account: Account, symbol: str, side: str, quantity: str, price: str, exits: Json) -> None:
    request = {"symbol": symbol, "side": side, "type": "limit", "quantity": quantity, "limit_price": price}
    placed = account.call("/orders", request | exits)
    print(f"placed {side} {quantity} {symbol} at {price}", flush=True)
    for order in account.changes():
        if order["id"] == placed["id"] and order["status"] == "filled":
            print(f"filled at {order['fill_price']}", flush=True)
            return
        if order["id"] == placed["id"] and order["code"] == "position_closed":
            print("stopped out", flush=True)
            return
        if order["id"] == placed["id"] and order["status"] == "cancelled":
            sys.exit(f"cancelled: {order['reason']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("symbol")
    parser.add_argument("--buy", required=True, metavar="PRICE")
    parser.add_argument("--sell", required=True, metavar="PRICE")
    parser.add_argument("--stop", metavar="PRICE", help="sell at a loss if the price falls to this")
    parser.add_argument("--quantity", default="10")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    token = os.environ.get("PICKET_TOKEN") or sys.exit("set PICKET_TOKEN; `picket account create NAME` prints one")
    account = Account(os.environ.get("PICKET_URL", "http://127.0.0.1:8080"), token)
    for _ in range(args.rounds):
        trade(account, args.symbol, "buy", args.quantity, args.buy, {"stop_loss": args.stop})
        trade(account, args.symbol, "sell", args.quantity, args.sell, {"reduce_only": True})
    print(f"net P&L {account.call('/pnl')['net_pnl']}")


if __name__ == "__main__":
    main()
