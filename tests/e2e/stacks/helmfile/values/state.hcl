values {
  sum  = 2 + 2
  text = upper("is ${hv.sum}")
}
