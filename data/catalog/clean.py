"""Makes one row per supplier and product of a price list that was laid out for people."""


def prices(frame):
    # A supplier is named only on its first row.
    frame["supplier"] = frame["Supplier"].ffill()
    frame = frame[frame["Remark"] != "discontinued"]
    return frame.assign(sku=frame["Article"].str.strip().str.upper(), cost=frame["Box price"] / frame["Per box"])
