"""A scripted reply as the streamed events of Anthropic Messages and OpenAI Responses."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Call:
    tool: str
    args: Json


Reply = Text | Call


def call_id(step: int | None) -> str:
    return f"toolu_{step or 0:06d}"


def messages_events(reply: Reply, step: int | None, model: str, tokens: int) -> Iterator[Json]:
    usage = {"input_tokens": tokens - 40, "cache_read_input_tokens": 40, "output_tokens": 1}
    yield {
        "type": "message_start",
        "message": {
            "id": f"msg_{time.time_ns()}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": usage,
        },
    }
    block: Json
    if isinstance(reply, Text):
        block, stop = {"type": "text", "text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": reply.text}]
    else:
        block = {"type": "tool_use", "id": call_id(step), "name": reply.tool, "input": {}}
        stop = "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in halves(reply.args)]
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": stop, "stop_sequence": None},
        "usage": {"output_tokens": 10},
    }
    yield {"type": "message_stop"}


def responses_events(reply: Reply, step: int | None, model: str, tokens: int) -> Iterator[Json]:
    uid = time.time_ns()
    response = {"id": f"resp_{uid}", "object": "response", "created_at": 0, "model": model}
    yield {"type": "response.created", "response": response | {"status": "in_progress"}}
    item: Json
    if isinstance(reply, Text):
        item = {"type": "message", "id": f"msg_{uid}", "role": "assistant", "content": []}
        done: Json = {"content": [{"type": "output_text", "text": reply.text, "annotations": []}]}
        kind, deltas = "output_text", [reply.text]
    else:
        item = {
            "type": "function_call",
            "id": f"fc_{uid}",
            "call_id": call_id(step),
            "name": reply.tool,
            "arguments": "",
        }
        kind, deltas = "function_call_arguments", halves(reply.args)
        done = {"arguments": "".join(deltas)}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}
    for delta in deltas:
        yield {
            "type": f"response.{kind}.delta",
            "item_id": item["id"],
            "output_index": 0,
            "content_index": 0,
            "delta": delta,
        }
    item = item | done | {"status": "completed"}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    usage = {
        "input_tokens": tokens,
        "input_tokens_details": {"cached_tokens": 40},
        "output_tokens": 10,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": tokens + 10,
    }
    yield {
        "type": "response.completed",
        "response": response | {"status": "completed", "output": [item], "usage": usage},
    }


def halves(args: Json) -> list[str]:
    text = json.dumps(args)
    return [text[: len(text) // 2], text[len(text) // 2 :]]


WIRES = {"/v1/messages": messages_events, "/v1/responses": responses_events}
