def latest(versions):
    def key(version):
        number, _, candidate = version.lstrip("v").partition("-")
        return [int(part) for part in number.split(".")], not candidate

    return max(versions, key=key)
