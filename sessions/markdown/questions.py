"""Parse the arguments and the result of DSH's `ask_user_question` tool."""

from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

_MAX_GAP_CHARS = 4096  # between two answers; it keeps the search for offsets linear


class _Model(BaseModel, defer_build=True):
    pass


class Option(_Model):
    label: str
    description: str = ""


class Question(_Model):
    id: str = ""
    question: str
    header: str = ""
    detail: str = ""
    options: list[Option] = []

    @property
    def texts(self) -> list[str]:
        """All displayed text, in display order."""
        option_texts = (
            text for option in self.options for text in (option.label, option.description)
        )
        return [self.header, self.question, self.detail, *option_texts]


class _Answer(_Model):
    id: str = ""
    selected: list[str] = []
    custom: str | None = None


class _Questions(_Model):
    questions: list[Question]


class _Answers(_Model, extra="forbid"):
    answers: list[_Answer]


class AnswerPart(NamedTuple):
    text: str
    offset: int | None  # of `text` in the result; None if JSON escapes changed it


class Answer(NamedTuple):
    question_id: str
    parts: list[AnswerPart]  # the selected options, then the user's own text

    @property
    def texts(self) -> list[str]:
        return [part.text for part in self.parts]


def parse_questions(arguments: dict[str, Any]) -> list[Question]:
    """Return the questions in `arguments`, or [] if they are malformed."""
    try:
        return _Questions.model_validate(arguments).questions
    except ValidationError:
        return []


def parse_answers(result: str) -> list[Answer]:
    """Return the answers in the text `result`, or [] if it is not a list of answers."""
    try:
        raw_answers = _Answers.model_validate_json(result).answers
    except ValidationError:
        return []
    answers, position = [], 0
    for raw_answer in raw_answers:
        parts = []
        for text in filter(None, [*raw_answer.selected, raw_answer.custom]):
            index = result.find(f'"{text}"', position, position + len(text) + _MAX_GAP_CHARS)
            position = max(position, index + len(text) + 2 if index >= 0 else 0)
            parts.append(AnswerPart(text, index + 1 if index >= 0 else None))
        answers.append(Answer(raw_answer.id, parts))
    return answers
