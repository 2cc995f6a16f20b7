import subprocess
import sys


def run(*arguments, given="", **options):
    """`rerank-worker file`"""
    command = [sys.executable, "-m", "rerank_worker", "file", *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, input=given, encoding="utf-8", **options)
