values: [{base: 1}]
