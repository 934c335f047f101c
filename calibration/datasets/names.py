"""What people's names for files and folders mean: which channel they hold, and whether their parts are good."""

import re
import unicodedata
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Channel(Enum):
    COLOUR = auto()
    DEPTH = auto()
    CLOUD = auto()
    MASK = auto()
    OTHER = auto()  # a stream that no check uses, such as infrared or a colourised picture of depth


class Role(Enum):
    GOOD = auto()
    BAD = auto()
    EMPTY = auto()  # the belt without a part
    LOT = auto()  # a date, a batch or a number, which says nothing of its parts
    UNSURE = auto()  # it may be good as well as bad
    OTHER = auto()  # a kind of defect, or a product, or anything else


CHANNEL_WORDS = {
    Channel.COLOUR: _set("rgb bgr color colors colour colours farbe couleur"),
    Channel.DEPTH: _set("depth depths depthmap depthmaps depthimage depthimages tiefe"),
    Channel.CLOUD: _set("xyz cloud clouds pointcloud pointclouds points pcd pcds ply"),
    Channel.MASK: _set("gt mask masks label labels groundtruth truth annotation annotations segmentation"),
    Channel.OTHER: _set("ir infrared normals confidence disparity"),
}
PICTURE_WORDS = _set("image images img imgs picture pictures pics photo photos bilder gray grey mono intensity texture")
PREVIEW_WORDS = _set("vis viz visual colormap colormapped colorized colourised colored coloured jet heatmap preview")
ALIGNED_WORDS = _set("aligned registered transformed")
FORM_WORDS = ALIGNED_WORDS | _set("raw to map maps frame frames data point ground png jpg npy tif tiff bit mm z")

TRAIN_NAMES = ("train", "training")
VALIDATION_NAMES = ("validation", "val", "valid")
TEST_NAMES = ("test", "test_public", "testing")
SPLIT_NAMES = (*TRAIN_NAMES, *VALIDATION_NAMES, *TEST_NAMES)
SPLIT_FILLERS = PICTURE_WORDS | _set("data dataset set split frames parts samples")  # as in test_images

GOOD_WORDS = _set(
    "good goods ok okay normal pass passed passing nominal accept accepted acceptable conform conforming flawless "
    "intact undamaged golden healthy io gut gutteil gutteile bon bons conforme bueno buenos buono buoni "
    "良品 合格 合格品 正常 正常品 양품 정상"
)
BAD_WORDS = _set(
    "bad ng nok ko abnormal anomaly anomalies anomalous defect defects defective def fail failed failing fault faults "
    "faulty flaw flawed reject rejects rejected scrap nonconforming nogood notok notgood nio schlecht schlechtteile "
    "ausschuss fehler defekt mauvais malo malos scarto 不良 不良品 不合格 异常 異常 缺陷 불량"
)
DEFECT_WORDS = _set(
    "bent broken bump burr chip chipped contamination crack cracked cut damage damaged deformed dent dented dirt dirty "
    "hole mismatch missing rust scratch scratched scratches stain stained wrong"
)
NEGATIONS = _set("no non not un without kein ohne")
UNSURE_WORDS = _set(
    "unknown unsure uncertain unclear unsorted unlabeled unlabelled maybe borderline marginal suspect questionable "
    "review recheck todo mixed misc positive negative pos neg backup copy tmp temp output results thumbnails false "
    "others belt"
)
EMPTY_NAMES = _set("empty emptybelt emptyconveyor emptyfixture beltonly barebelt background bg no leer")
LOT_WORDS = (
    PICTURE_WORDS
    | set(SPLIT_NAMES)
    | _set(
        "part parts sample samples piece pieces item items teile frames data dataset set lot batch run session shift "
        "capture captures day week morning afternoon night monday tuesday wednesday thursday friday saturday sunday "
        "january february march april may june july august september october november december t"
    )
)
CLASS_WORDS = _set("class type category label grade product cam camera")  # with a number, these are no lots

WORD = re.compile(r"[^\W\d_]+|[0-9]+")
NUMBER_SIGN = re.compile(r"(?<![a-z])(no|nr)(?=[\W_]*[0-9])")  # as in `lot no. 7`, where it negates nothing
RANDOM_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}", re.IGNORECASE)  # may spell `bad`
CAMEL_CASE_GAP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CHANNEL_OF_WORD = {word: channel for channel, words in CHANNEL_WORDS.items() for word in words}
_TAG_WORDS = {*_CHANNEL_OF_WORD, *PICTURE_WORDS, *PREVIEW_WORDS, *FORM_WORDS}


@lru_cache(maxsize=64)
def words_of(name: str) -> tuple[str, ...]:
    """The words and numbers of a name, in lower case: `DepthMap_07` gives depth, map and 07."""
    spaced = CAMEL_CASE_GAP.sub(" ", unicodedata.normalize("NFKC", name))
    return tuple(WORD.findall(NUMBER_SIGN.sub(" ", spaced.casefold())))


def split_name(name: str) -> str:
    """A folder's name as SPLIT_NAMES would spell it: `Test Images` and `testset` both give `test`."""
    words = [word for word in words_of(name) if word not in SPLIT_FILLERS]
    return "_".join(words).removesuffix("set").removesuffix("data")


def channel_of_file(stem: str) -> Channel | None:
    """What a file's name says that it holds: `7_Color`, `depth_007`, `7_depth_vis`."""
    words = words_of(stem)
    if "to" in words[1:-1]:  # as in aligned_depth_to_color
        target = words.index("to", 1) + 1
        words = words[:target] + words[target + 1 :]
    channels = [_CHANNEL_OF_WORD[word] for word in words if word in _CHANNEL_OF_WORD]
    if Channel.DEPTH in channels and not PREVIEW_WORDS.isdisjoint(words):
        return Channel.OTHER
    if channels[-2:] == [Channel.DEPTH, Channel.COLOUR]:
        return Channel.OTHER
    return channels[-1] if channels else None


def channel_of_folder(name: str) -> Channel | None:
    """Only a name that says nothing else is a channel's: `color_images` is, and `color_defect` is not."""
    words = [word for word in words_of(name) if word not in ("8", "16", "32")]
    if not _TAG_WORDS.issuperset(words):
        return None
    return channel_of_file(name) or (None if PICTURE_WORDS.isdisjoint(words) else Channel.COLOUR)


def is_aligned(name: str) -> bool:
    return not ALIGNED_WORDS.isdisjoint(words_of(name))


def frame_key(stem: str) -> tuple[str, ...]:
    """What the files of one frame have in common: `rgb_007` and `7_Depth` both give 7."""
    words = (word for word in words_of(stem) if word not in _TAG_WORDS)
    return tuple(word.lstrip("0") if word.isdecimal() else word for word in words)


def without_channel(stem: str) -> str:
    """`7_Color` gives `7`."""
    bare = WORD.sub(lambda word: "" if word[0].casefold() in _CHANNEL_OF_WORD else word[0], stem)
    return bare.strip("_-. ") or stem


def without_numbers(stem: str) -> str:
    """What the files of one series have in common: `7_3D` gives `_3D`."""
    return re.sub(r"[0-9]+(?![0-9A-Za-z])", "", stem)


def plain_role(name: str) -> Role | None:
    """GOOD, BAD or EMPTY for a name that says just that, such as `OK`, `bad parts 2` or `no_defect`."""
    words = _telling_words(name)
    joined = "".join(words)  # as in n.i.O.
    if joined in GOOD_WORDS:
        return Role.GOOD
    if joined in BAD_WORDS:
        return Role.BAD
    if joined in EMPTY_NAMES and name.strip().lower() != "no":
        return Role.EMPTY
    opposites = {joined.removeprefix(negation) for negation in NEGATIONS} | {joined.removesuffix("free")}
    if not BAD_WORDS.isdisjoint(opposites):
        return Role.GOOD
    return None if GOOD_WORDS.isdisjoint(opposites) else Role.BAD


def roles_of_files(stems: Sequence[str]) -> list[Role | None]:
    """For the files of one folder: GOOD for `ok_7`, BAD for `ng_8` or `dent_9`, and None for a name without such words.

    A word for a defect that is in every name is the product's, as in `chip_1` and `chip_2`.
    """
    words_by_file = [words_of(RANDOM_ID.sub(" ", stem)) for stem in stems]
    defect_words = DEFECT_WORDS - DEFECT_WORDS.intersection(*words_by_file)
    return [_role_of_file(words, defect_words) for words in words_by_file]


def _role_of_file(words: tuple[str, ...], defect_words: frozenset[str]) -> Role | None:
    for word, next_word in pairwise(words):
        if word in NEGATIONS or next_word == "free":
            if word in DEFECT_WORDS or next_word in DEFECT_WORDS:
                return Role.UNSURE  # `no_hole` may be a part that lacks its hole
            role = plain_role(f"{word}_{next_word}")
            if role in (Role.GOOD, Role.BAD):
                return role
    if not BAD_WORDS.isdisjoint(words):
        return Role.BAD
    if not GOOD_WORDS.isdisjoint(words):
        return Role.GOOD
    return None if defect_words.isdisjoint(words) else Role.BAD


def roles_of(names: Sequence[str]) -> list[Role]:
    """For folders that stand side by side, since a name may be clear only beside the others."""
    if {"0", "1"} == {name for name in names if plain_role(name) is not Role.EMPTY}:  # classes, in either order
        return [plain_role(name) or Role.UNSURE for name in names]
    telling = [_telling_words(name) for name in names]
    subjects_of_bad = {_without(words, BAD_WORDS) for words in telling if not BAD_WORDS.isdisjoint(words)}
    is_series = len(names) > 2 and len(set(telling)) == 1 and CLASS_WORDS.isdisjoint(telling[0])
    return [
        plain_role(name) or _role_by_words(words, subjects_of_bad, is_series)
        for name, words in zip(names, telling, strict=True)
    ]


def _role_by_words(words: tuple[str, ...], subjects_of_bad: set[tuple[str, ...]], is_series: bool) -> Role:
    says_good = not GOOD_WORDS.isdisjoint(words)
    says_bad = not (BAD_WORDS | DEFECT_WORDS).isdisjoint(words)
    is_negated = "free" in words or not NEGATIONS.isdisjoint(words)
    if not UNSURE_WORDS.isdisjoint(words) or (says_bad and is_negated):
        return Role.UNSURE  # `no_hole` may be a part that lacks its hole
    if says_good:  # `ok_front` is good beside `ng_front`, but `almost_good` is anything
        is_half_of_a_pair = not says_bad and _without(words, GOOD_WORDS) in subjects_of_bad
        return Role.GOOD if is_half_of_a_pair else Role.UNSURE
    if says_bad or any(word.removesuffix("s") in DEFECT_WORDS for word in words):
        return Role.BAD
    return Role.LOT if is_series or not words else Role.OTHER


def _telling_words(name: str) -> tuple[str, ...]:
    return tuple(word for word in words_of(name) if not word.isdecimal() and word not in LOT_WORDS)


def _without(words: tuple[str, ...], unwanted: frozenset[str]) -> tuple[str, ...]:
    return tuple(word for word in words if word not in unwanted)
