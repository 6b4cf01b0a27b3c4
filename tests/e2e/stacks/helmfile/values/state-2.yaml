map: {a: null, c: ""}
