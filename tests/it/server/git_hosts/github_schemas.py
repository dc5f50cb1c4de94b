"""Holds the calls in a JSON file to githubkit's models, which are generated from GitHub's description.

A request must be whole. An answer may lack members, but each that it has must be described.
"""

import json
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Union, get_args

from githubkit_schemas.v2022_11_28 import models, rest
from pydantic import BaseModel, TypeAdapter, ValidationError


@cache
def source_of(method: str, path: str) -> str:
    """The text of githubkit's function for this route."""
    found = []
    for group in ("apps", "issues", "pulls", "repos", "users"):
        text = (Path(rest.__file__).parent / f"{group}.py").read_text()
        for function in re.split(r"\n    (?:async )?def ", text):
            url = re.search(r'url = f?"(.*)"', function)
            if url and f'"{method}",' in function and re.fullmatch(re.sub("{.*?}", "[^/]+", url[1]), path):
                found.append((url[1].count("{"), function))
    assert found, "GitHub has no such route"
    return min(found)[1]


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def check_members(value: Any, annotation: Any) -> None:
    if isinstance(value, list):
        for item in value:
            check_members(item, annotation)
    elif isinstance(value, dict):
        fields = {f.alias or name: f for model in models_in(annotation) for name, f in model.model_fields.items()}
        for name, member in value.items():
            assert name in fields, f"{name} is not described"
            check_members(member, fields[name].annotation)


def check(value: Any, type_name: str, *, is_whole: bool) -> None:
    names = {
        name: getattr(models, name) for name in re.findall(r"\b[A-Z]\w+", type_name) if name not in ("Union", "None")
    }
    annotation = eval(type_name, {"Union": Union, **names})
    check_members(value, annotation)
    try:
        TypeAdapter(annotation).validate_json(json.dumps(value), strict=True)
    except ValidationError as error:
        # A member that may be left out is a union with githubkit's mark for that, which no value matches.
        wrong = [it for it in error.errors() if (is_whole or it["type"] != "missing") and "UNSET" not in it["msg"]]
        assert not wrong, wrong


def check_call(call: dict[str, Any]) -> None:
    source = source_of(call["method"], call["path"])
    # `limit` is Gitea's word for `per_page`.
    for name in call["query"].keys() - {"limit"}:
        assert f'"{name}": {name},' in source, f"{name} is no parameter"
    if call["body"] is not None:
        request = re.search(r"type_validate_python\(\s*(.*?),\s*json,?\s*\)", source, re.DOTALL)
        assert request, "the route takes no body"
        check(call["body"], request[1], is_whole=True)
    if call["answer"] is not None:
        answer = re.search(r"response_model=(.*?),\n {8,12}(?:error_models|\))", source, re.DOTALL)
        assert answer, "the route has no answer"
        check(call["answer"], answer[1], is_whole=False)


for each in json.loads(Path(sys.argv[1]).read_text()):
    print(each["method"], each["path"], flush=True)
    check_call(each)
