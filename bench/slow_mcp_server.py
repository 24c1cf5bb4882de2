"""An MCP server on stdio with one tool, which takes as many seconds to start as its argument says."""

import json
import sys
import time

time.sleep(float(sys.argv[1]))
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        about = {"name": "slow", "version": "1"}
        results = {
            "initialize": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": about,
            },
            "tools/list": {"tools": [{"name": "nothing", "inputSchema": {"type": "object"}}]},
        }
        print(
            json.dumps(
                {
                    "jsonrpc": "2.0",
                    "id": request["id"],
                    "result": results.get(request["method"], {}),
                }
            ),
            flush=True,
        )
