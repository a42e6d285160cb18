from tonnage._property import Property


class Num(int):
    """A number of streams."""

    AUTO = "AUTO"


num = Property("NUM_STREAMS")
