"""`controller ports`."""

import argparse
import json

from serial.tools import list_ports

from protocol.text import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def main(args: argparse.Namespace) -> None:
    """No port is opened, since that resets many boards."""
    found = sorted(list_ports.comports(), key=lambda port: (port.vid is None, port.device))
    ports = [{"port": port.device, "description": port.description, "hardware": port.hwid} for port in found]
    if args.json:
        print(json.dumps(ports))
    elif not ports:
        print("No serial ports were found. Is the board plugged in, with a cable that carries data?")
    else:
        for port in ports:
            print(plain("{port:16}  {description:32}  {hardware}".format(**port)))
