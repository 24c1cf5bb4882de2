#!/usr/bin/env python3
"""Rewrites src/model/catalog/listed.jsonl from LiteLLM's public price list.

Usage: scripts/refresh_models.py [FILE]

FILE is a copy of model_prices_and_context_window.json. Without it, the list is downloaded.
"""

import json
import re
import sys
import urllib.request
from pathlib import Path
from typing import Any

SOURCE = (
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json"
)
CATALOG = Path(__file__).resolve().parent.parent / "src/model/catalog"

# LiteLLM's name for each seller, and ours.
SELLERS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "gemini": "google",
    "deepseek": "deepseek",
    "groq": "groq",
    "minimax": "minimax",
    "mistral": "mistral",
    "moonshot": "moonshot",
    "together_ai": "together",
    "xai": "xai",
    "zai": "zai",
}
RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cacheRead": "cache_read_input_token_cost",
    "cacheWrite": "cache_creation_input_token_cost",
}
# For a model whose output is limited only by its window.
USUAL_OUTPUT = 65_536

Json = dict[str, Any]


def rates(model: Json, suffix: str = "") -> Json:
    """In US dollars for a million tokens. Above a tier, a rate that is not listed stays."""
    found = {ours: model.get(theirs + suffix, model.get(theirs)) for ours, theirs in RATES.items()}
    return {name: round(rate * 1e6, 6) for name, rate in found.items() if rate is not None}


def prices(model: Json) -> Json | None:
    base = rates(model)
    if "input" not in base or "output" not in base:
        return None
    for key in model:
        if tier := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            base["above"] = {"tokens": int(tier[2]) * 1000, **rates(model, tier[1])}
    return base


def thinking(seller: str, model: Json) -> str | None:
    if seller != "anthropic":
        return "byDefault" if model.get("supports_reasoning") else None
    if model.get("thinking_on_by_default") or model.get("thinking_always_on"):
        return "byDefault"
    return "onRequest" if model.get("supports_adaptive_thinking") else None


def row(name: str, model: Json) -> Json | None:
    theirs = model.get("litellm_provider", "")
    is_agent = model.get("mode") in ("chat", "responses") and model.get("supports_function_calling")
    if theirs not in SELLERS or not is_agent or not model.get("max_input_tokens"):
        return None
    window = int(model["max_input_tokens"])
    output = int(model.get("max_output_tokens") or window)
    fields = {
        "id": f"{SELLERS[theirs]}/{name.removeprefix(theirs + '/').lower()}",
        "window": window,
        "output": output if output < window else min(window, USUAL_OUTPUT),
        "prices": prices(model),
        "thinking": thinking(SELLERS[theirs], model),
        "ends": model.get("deprecation_date"),
    }
    return {key: value for key, value in fields.items() if value is not None}


def main(arguments: list[str]) -> None:
    if len(arguments) > 1 or any(argument.startswith("-") for argument in arguments):
        sys.exit(__doc__)
    try:
        if arguments:
            models = json.loads(Path(arguments[0]).read_bytes())
        else:
            with urllib.request.urlopen(SOURCE, timeout=60) as response:
                models = json.load(response)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read the price list: {error}")
    rows = {found["id"]: found for name, model in models.items() if (found := row(name, model))}
    if not any(name.startswith("anthropic/") for name in rows):
        sys.exit("the file names no model of Anthropic's, so it is not LiteLLM's price list")
    lines = [json.dumps(rows[name], separators=(",", ":")) + "\n" for name in sorted(rows)]
    (CATALOG / "listed.jsonl").write_text("".join(lines))
    print(f"wrote {len(rows)} models")
    for line in (CATALOG / "unlisted.jsonl").read_text().splitlines():
        if (name := json.loads(line)["id"]) in rows:
            print(f"{name} is now listed: remove it from unlisted.jsonl")


if __name__ == "__main__":
    main(sys.argv[1:])
