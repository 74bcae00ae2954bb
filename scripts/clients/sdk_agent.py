"""The smallest agent on each official SDK: it reads the files that the model asks for.

Usage: sdk_agent.py chat|responses|messages PROMPT

The SDKs take their address and key from the environment. Every other request streams.
"""

import json
import sys
from pathlib import Path
from typing import Any

import anthropic
import openai

MAX_STEPS = 40
SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {"path": {"type": "string"}},
    "required": ["path"],
    "additionalProperties": False,
}


def run_tool(name: str, arguments: dict[str, Any]) -> str:
    if name != "read_file":
        sys.exit(f"the client was given a call to {name}")
    return Path(arguments["path"]).read_text(encoding="utf-8")


def chat(history: list[Any], streams: bool) -> str | None:
    function = {"name": "read_file", "parameters": SCHEMA, "strict": True}
    tools = [{"type": "function", "function": function}]
    request: dict[str, Any] = {"model": "gpt-5.2", "messages": history, "tools": tools}
    with openai.OpenAI(max_retries=0) as client:
        if streams:
            with client.chat.completions.stream(**request) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.parse(**request).choices[0].message
    history.append(message)
    for call in message.tool_calls or []:
        output = run_tool(call.function.name, json.loads(call.function.arguments))
        history.append({"role": "tool", "tool_call_id": call.id, "content": output})
    return None if message.tool_calls else message.content


def responses(history: list[Any], streams: bool) -> str | None:
    tools = [{"type": "function", "name": "read_file", "parameters": SCHEMA}]
    request: dict[str, Any] = {"model": "gpt-5.6", "input": history, "tools": tools}
    with openai.OpenAI(max_retries=0) as client:
        if streams:
            with client.responses.stream(store=False, **request) as stream:
                response = stream.get_final_response()
        else:
            response = client.responses.parse(store=False, **request)
    history.extend(response.output)
    calls = [item for item in response.output if item.type == "function_call"]
    for call in calls:
        output = run_tool(call.name, json.loads(call.arguments))
        history.append(
            {"type": "function_call_output", "call_id": call.call_id, "output": output}
        )
    return None if calls else response.output_text


def messages(history: list[Any], streams: bool) -> str | None:
    request: dict[str, Any] = {
        "model": "claude-opus-5",
        "max_tokens": 4096,
        "thinking": {"type": "adaptive"},
        "messages": history,
        "tools": [{"name": "read_file", "input_schema": SCHEMA}],
    }
    with anthropic.Anthropic(max_retries=0) as client:
        if streams:
            with client.messages.stream(**request) as stream:
                content = stream.get_final_message().content
        else:
            content = client.messages.create(**request).content
    history.append({"role": "assistant", "content": content})
    results = [
        {
            "type": "tool_result",
            "tool_use_id": block.id,
            "content": run_tool(block.name, block.input),
        }
        for block in content
        if block.type == "tool_use"
    ]
    if not results:
        return "".join(block.text for block in content if block.type == "text")
    history.append({"role": "user", "content": results})
    return None


def main() -> None:
    api, prompt = sys.argv[1:]
    step = {"chat": chat, "responses": responses, "messages": messages}[api]
    history: list[Any] = [{"role": "user", "content": prompt}]
    for number in range(MAX_STEPS):
        answer = step(history, number % 2 == 0)
        if answer is not None:
            print(answer)
            return
    sys.exit(f"no answer after {MAX_STEPS} steps")


if __name__ == "__main__":
    main()
