"""Common English positive and negative words, in groups of interchangeable antonyms."""

# Model-written for this project.
_NEGATIVE_BY_POSITIVE = {
    "good nice decent solid fine": "bad poor mediocre lousy disappointing",
    "great excellent amazing awesome wonderful fantastic superb outstanding": (
        "terrible awful horrible dreadful"
    ),
    "incredible terrific fabulous perfect exceptional phenomenal impressive brilliant": (
        "atrocious abysmal pathetic horrendous"
    ),
    "best": "worst",
    "delicious tasty yummy flavorful delectable": (
        "bland tasteless disgusting inedible gross flavorless"
    ),
    "fresh": "stale soggy rotten",
    "tender juicy": "tough rubbery overcooked",
    "friendly polite courteous welcoming gracious": "rude unfriendly arrogant snobby obnoxious",
    "attentive helpful accommodating knowledgeable professional": (
        "inattentive unhelpful careless clueless unprofessional incompetent"
    ),
    "fast prompt speedy quick snappy responsive efficient": "slow sluggish laggy unresponsive",
    "affordable inexpensive reasonable": "expensive overpriced pricey outrageous",
    "comfortable cozy spacious roomy": "uncomfortable cramped",
    "clean spotless": "dirty filthy",
    "beautiful gorgeous lovely elegant attractive stylish sleek cute charming": (
        "ugly tacky shabby drab"
    ),
    "pleasant enjoyable delightful relaxing fun interesting": (
        "unpleasant annoying boring dull irritating"
    ),
    "easy simple intuitive convenient": "difficult confusing complicated awkward inconvenient",
    "reliable sturdy durable stable": "unreliable flimsy fragile faulty defective unstable",
    "useful handy": "useless worthless pointless",
    "clear crisp sharp bright": "blurry fuzzy dim grainy",
    "quiet": "noisy",
    "generous": "stingy skimpy",
    "happy pleased satisfied impressed": "unhappy disappointed dissatisfied frustrated",
    "love enjoy adore": "hate dislike",
    "loved enjoyed liked": "hated disliked",
    "perfectly beautifully wonderfully flawlessly nicely": "poorly badly terribly horribly",
    "quickly promptly": "slowly",
}
_GROUPS = [
    (positive.split(), negative.split()) for positive, negative in _NEGATIVE_BY_POSITIVE.items()
]

ANTONYMS = {
    word: group[1 - index] for group in _GROUPS for index in (0, 1) for word in group[index]
}
SENTIMENT = {
    word: label
    for group in _GROUPS
    for label, words in zip(("positive", "negative"), group, strict=True)
    for word in words
}
