jobs:
  - name: square
    command: echo $((ROTA_INDEX * ROTA_INDEX)) > "square-$ROTA_INDEX.txt"
    array: 1-10
  - name: total
    command: cat square-*.txt | awk '{ sum += $1 } END { print sum }' > total.txt
    after: [square]
