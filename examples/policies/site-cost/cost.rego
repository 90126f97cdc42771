# Cheaper sites fill first. A site that data.json does not list counts as the dearest.
package skerry.placement

dearest := max([cost | some cost in data.costPerHour])

scores["cost"] := 100 * (1 - (object.get(data.costPerHour, input.node.site, dearest) / dearest))

# A site that costs a tenth of the dearest less is 30 points ahead, which is more than a draw evens out.
weights["cost"] := 300
