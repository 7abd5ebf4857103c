"""Caption tags that describe so many pictures that they trigger no adapter in particular."""

import re
from functools import cache

# Each is a pattern for a whole tag, in lower case and with spaces for underscores.
_COMMON_TAGS = {
    "who is there": (
        r"\d\+? ?(?:girl|boy|other|woman|man)s?|multiple (?:girls|boys|others|views)|(?:solo|male|female) focus",
        r"(?:an? )?(?:young |old )?(?:girl|boy|woman|man|person|male|female)|solo|duo|no humans|mature (?:fe)?male",
    ),
    "quality and rating": (
        r"masterpiece|(?:best|high|good|amazing|normal|low|worst) quality",
        r"(?:very )?aesthetic|(?:high|absurd|low)res",
        r"hi res|(?:highly |ultra[- ])?detailed|[48]k|newest|score \d(?: up)?|source (?:anime|cartoon|furry|pony)",
        r"(?:rating[: ])?(?:general|safe|sensitive|questionable|explicit)|n?sfw|(?:un)?censored",
    ),
    "medium": (
        r"(?:photo)?realistic|photo(?:graph)?|monochrome|gr[ae]yscale|comic|(?:english )?text|speech bubble",
        r"signature|watermark|(?:artist|character|twitter|patreon) (?:user)?name|commentary(?: request)?",
    ),
    "framing": (
        r"(?:upper|full|lower) body|cowboy shot|portrait|close-up|from (?:side|behind|above|below)|profile",
        r"(?:simple|blurry|gradient|transparent|{colour}) background|blurry|depth of field",
        r"indoors|outdoors|day|night|(?:blue )?sky|cloud|tree|flower|scenery",
    ),
    "pose and expression": (
        r"looking (?:at viewer|at another|back|away|up|down|to the side)|standing|sitting|lying|holding",
        r"(?:light )?smile|smiling|grin|blush|:[do3]|(?:open|closed) mouth|parted lips",
        r"one eye closed|closed eyes",
    ),
    "hair and body": (
        r"(?:very long|long|medium|short|multicolou?red|streaked|{colour}) hair|{colour} eyes|(?:blunt )?bangs",
        r"hair between eyes|sidelocks|ahoge|ponytail|twintails|braid|animal ears|tail",
        r"(?:(?:small|medium|large|huge) )?breasts|cleavage|nipples|navel|collarbone|thighs|ass|nude",
        r"bare (?:shoulders|arms|legs)|barefoot|lips|nose|teeth|tongue|eyelashes|sweat",
    ),
    "clothes": (
        r"(?:{colour} )?(?:shirt|skirt|dress|jacket|pants|shorts|gloves|thighhighs|pantyhose|footwear|bow|ribbon)",
        r"(?:long|short) sleeves|sleeveless|school uniform|underwear|swimsuit|shoes|boots|hat|jewel(?:le)?ry",
        r"earrings|necklace|hair (?:ornament|ribbon|bow)",
    ),
}
_COLOUR = (
    "(?:(?:light|dark) )?(?:black|white|gr[ae]y|silver|brown|blonde?|red|orange|yellow|green|aqua|blue|purple|pink)"
)


@cache
def _pattern() -> re.Pattern[str]:
    rows = (row for rows in _COMMON_TAGS.values() for row in rows)
    return re.compile("|".join(rows).replace("{colour}", _COLOUR))


def is_common_tag(tag: str) -> bool:
    return bool(_pattern().fullmatch(tag.lower().replace("_", " ").strip(" .")))
