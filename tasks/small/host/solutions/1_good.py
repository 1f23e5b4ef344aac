import re


def host(url):
    rest = url.lower().split("://")[-1].split("@")[-1]
    return re.split("[:/?#]", rest)[0].removeprefix("www.")
