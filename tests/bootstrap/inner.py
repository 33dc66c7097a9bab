"""What a result works out on the way to its intervals."""


def accelerations(result):
    return [each.bca_acceleration for each in result._inference.corrections]
