import re
import unicodedata


def slugify(title):
    title = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    title = title.replace("'", "").replace("&", " and ").replace("%", " percent ")
    return "-".join(re.findall("[a-z0-9]+", title))
