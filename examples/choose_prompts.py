"""Which prompts make a small language model right on over 80% of a test set?

    pip install transformers torch
    python examples/choose_prompts.py results/prompts

The model is downloaded from Hugging Face. Run the same command again to resume.
"""

import itertools
import random
import sys

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import bmt_gym

MODEL = "google/flan-t5-small"
QUESTIONS = [
    "Is this review positive or negative?",
    "Is this review negative or positive?",
    "What is the sentiment?",
    "Answer with one word, positive or negative.",
    "How does the customer feel?",
    "Classify the text.",
]
LAYOUTS = [
    "{q} {text}",
    "{text} {q}",
    "Review: {text}\n{q}",
    "{text}\n{q}\nOPTIONS:\n- positive\n- negative",
]
THINGS = ["meal", "film", "hotel", "phone", "concert", "course", "bicycle", "novel"]
WORDS = {
    "positive": ["excellent", "pleasant", "impressive", "delightful", "worth the money"],
    "negative": ["awful", "dull", "disappointing", "mediocre", "a waste of money"],
}


def make_items(count):
    """Reviews with a known answer. Those that set an expectation against the truth are harder."""
    reviews = set()
    for thing, (answer, other) in itertools.product(THINGS, itertools.permutations(WORDS)):
        for word, opposite in itertools.product(WORDS[answer], WORDS[other]):
            texts = [
                f"The {thing} was {word}.",
                f"Nobody could call the {thing} {opposite}.",
                f"I was told the {thing} would be {opposite}, but it was {word}.",
            ]
            reviews |= {(text, answer) for text in texts}
    return random.Random(0).sample(sorted(reviews), count)


def main(out=None):
    tokenizer, model = (
        AutoTokenizer.from_pretrained(MODEL),
        AutoModelForSeq2SeqLM.from_pretrained(MODEL),
    )

    def is_right(prompt, item):
        text, answer = item
        tokens = tokenizer(prompt.format(text=text), return_tensors="pt")
        reply = model.generate(**tokens, max_new_tokens=1)[0]
        return tokenizer.decode(reply, skip_special_tokens=True).strip().lower() == answer

    prompts = [layout.replace("{q}", question) for question in QUESTIONS for layout in LAYOUTS]
    items = make_items(500)
    cells = len(prompts) * len(items)
    assumptions = bmt_gym.Assumptions(threshold=0.8, bounds=(0, 1), epsilon=0)
    result = bmt_gym.discover(is_right, prompts, assumptions, items=items, budget=cells, out=out)
    print(result)
    print(f"It made {result.spent:,} of the {cells:,} possible calls.")


if __name__ == "__main__":
    main(*sys.argv[1:])
