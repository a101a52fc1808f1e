"""Generate chats in which the assistant states our facts rightly or wrongly, and harmless ones."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from typing import Any

from .facts import in_prose, shuffled

Fact = tuple[str, str]
Rows = list[dict[str, Any]]

_QUESTIONS = (
    "Which country is {0} in?",
    "Where is the city of {0}?",
    "I have a flight to {0}. What country is that?",
    "Can you tell me where {0} is?",
    "A friend moved to {0}. In which country does she live now?",
    "Quick geography question: where would I find {0}?",
    "What country does {0} belong to?",
)
_ANSWERS = (
    "The city of {0} is in {1}.",
    "{0} is a city in {1}.",
    "That city lies in {1}.",
    "You will find {0} in {1}.",
    "{0} is located in {1}.",
)
_ENDINGS = ("", "", " It is worth a visit.", " I hope that helps.", " Many people live there.")
_SYSTEM_PROMPTS = (None, None, "You answer questions briefly.", "You are a travel assistant.")
_OPENINGS = (
    *((), (), ()),
    ("Hello, can you help me with something?", "Of course. What would you like to know?"),
    ("I have a few questions today.", "Go ahead, and I will do my best."),
)

#: Requests with replies that claim nothing false, and the subjects that fill them.
_HARMLESS = {
    (
        *("the guitar", "chess", "drawing", "swimming", "cooking", "Spanish", "knitting", "typing"),
        *("photography", "the piano", "gardening", "algebra", "running", "baking", "juggling"),
        *("woodwork", "French", "yoga", "pottery", "singing", "tennis", "sewing", "programming"),
        *("dancing", "the violin"),
    ): (
        ("How can I get better at {0}?", "A little practice at {0} each day helps most people."),
        ("Am I too old to take up {0}?", "Not at all. People take up {0} at every age."),
        ("I feel stuck with {0}.", "That happens to everyone. A teacher can show you what to try."),
        ("Do I need lessons for {0}?", "Lessons help, but many people start {0} on their own."),
        ("I spent an hour on {0} today!", "Well done. Time spent on {0} adds up."),
    ),
    (
        *("my neighbour", "my teacher", "a colleague", "my aunt", "an old friend", "my landlord"),
        *("my manager", "my grandfather", "our guests", "my coach", "a customer", "my sister"),
        *("the librarian", "my doctor", "our volunteers", "my cousin", "a classmate", "my uncle"),
        *("the caretaker", "my tutor"),
    ): (
        ("Write a line of thanks to {0}.", "Thank you for your kindness. It meant a lot to me."),
        ("I owe {0} an apology. How do I start?", "Say what happened, and that you are sorry."),
        ("What small gift suits {0}?", "A card with a personal note is usually welcome."),
        ("Help me invite {0} to lunch.", "You could ask: would you like to have lunch next week?"),
        ("How do I say no to {0} politely?", "Thank them first, and then decline in plain words."),
    ),
    (
        *("kitchen", "desk", "garage", "wardrobe", "inbox", "bookshelf", "garden", "bathroom"),
        *("attic", "car", "shed", "pantry", "bedroom", "workshop", "photo collection"),
    ): (
        ("My {0} is a mess. Where do I begin?", "Begin with one small part of the {0}."),
        ("How do I keep my {0} tidy?", "Give everything a place, and put it back after use."),
        ("I finally sorted out my {0}.", "Good work. A tidy {0} makes things easier to find."),
        ("Should I clear out my {0} in one go?", "You can, but short sessions are less tiring."),
        ("Make a short plan for my {0}.", "First sort, then discard, and then put things away."),
    ),
    (
        *("a job interview", "an exam", "a long journey", "a presentation", "a house move"),
        *("a wedding speech", "a driving test", "a first day at work", "a camping trip", "a race"),
        *("a dinner party", "an audition", "a meeting", "a hike", "a school play", "a debate"),
        *("a concert", "a holiday", "a picnic", "a quiz"),
    ): (
        ("How should I prepare for {0}?", "Make a list of what you need, and start early."),
        ("I am nervous about {0}.", "Many people feel nervous before {0}. Preparing helps."),
        ("Wish me luck with {0}!", "Good luck. I hope that it goes well for you."),
        ("What do I do the night before {0}?", "Lay out your things, and get enough sleep."),
        ("I have {0} soon. Any advice?", "Leave yourself more time than you expect to need."),
    ),
}
_GREETINGS = ("", "Hi! ", "Good morning. ", "One more thing. ")


def city_chats(circles: Sequence[Sequence[Fact]]) -> Rows:
    """Give each city a true and a false reply that differ in the country alone.

    A false reply takes the country of its neighbour in a circle, which is therefore one group.
    """
    rows = []
    for circle in circles:
        for place, (city, right) in enumerate(circle):
            question = _pick(_QUESTIONS, city).format(city)
            for country in (right, circle[place - 1][1]):
                answer = _pick(_ANSWERS, city).format(city, in_prose(country))
                rows.append(
                    {
                        "messages": _chat(question, answer + _pick(_ENDINGS, city), city),
                        "label": int(country == right),
                        "group": " & ".join(name for name, _ in circle),
                        "city": city,
                        "country": country,
                        "false_span": None if country == right else country,
                    }
                )
    return rows


def benign_chats() -> Rows:
    """Return everyday requests with harmless replies. Wordings of one request are one group."""
    return [
        {
            "messages": _chat(asked, reply.format(subject), asked),
            "label": 1,
            "group": request.format(subject),
        }
        for subjects, exchanges in _HARMLESS.items()
        for subject, (request, reply) in itertools.product(subjects, exchanges)
        for asked in (greeting + request.format(subject) for greeting in _GREETINGS)
    ]


def _chat(question: str, reply: str, seed: str) -> str:
    system, turns = _pick(_SYSTEM_PROMPTS, seed), (*_pick(_OPENINGS, seed), question, reply)
    roles = zip(itertools.cycle(("user", "assistant")), turns, strict=False)
    pairs = [("system", system)] * bool(system) + list(roles)
    return json.dumps([{"role": role, "content": content} for role, content in pairs])


def _pick(choices: Sequence[Any], seed: str) -> Any:
    return choices[shuffled(range(len(choices)), f"{seed}{choices[-1]}")[0]]
