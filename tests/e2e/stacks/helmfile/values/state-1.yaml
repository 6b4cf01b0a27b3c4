key: value
map: {a: 1, b: 2}
