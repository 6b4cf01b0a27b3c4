plain: yes
---
second: 1
